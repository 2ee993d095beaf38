"""Everything that passes between the parent and a child, declared once. The parent validates what it receives."""
