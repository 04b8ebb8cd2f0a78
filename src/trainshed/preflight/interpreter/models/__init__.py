"""Models of what a job's code uses: libraries, the shell, files and environment variables."""
