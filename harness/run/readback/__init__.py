"""What a case asked for, beside what the workers say really ran."""
