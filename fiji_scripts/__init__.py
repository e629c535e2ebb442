"""Scripts that run inside Fiji or ImageJ. ``spotlink fiji install`` copies them there."""
