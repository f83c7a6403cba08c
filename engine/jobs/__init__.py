"""The data of a job: methods, options, requests, events, status, analyses and session files."""
