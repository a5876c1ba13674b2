"""Integrals and maxima of densities over one number, for where no formula gives them."""
