"""What the confinement of a run needs from within Python: saves succeed, and uploads go nowhere."""
