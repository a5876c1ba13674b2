"""What files of earlier formats need. Only `load`, and a fit that resumes, import this."""
