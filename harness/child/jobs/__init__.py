"""What a child can be asked to do. Each module has `run(job, channel)`."""
