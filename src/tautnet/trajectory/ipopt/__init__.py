"""Either formulation as a nonlinear program for Ipopt."""
