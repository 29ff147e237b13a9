"""What any program needs: errors, files, settings, worker processes and the terminal."""
