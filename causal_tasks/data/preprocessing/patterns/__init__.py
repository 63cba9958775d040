"""What makes a series look related to others without being so: trends, shifts, seasons and the levels of a panel."""
