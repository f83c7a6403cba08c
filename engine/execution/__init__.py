"""Plans, schedules and runs jobs, and writes their results."""
