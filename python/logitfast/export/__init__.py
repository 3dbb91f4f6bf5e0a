"""What leaves the process: model files and scored rows."""
