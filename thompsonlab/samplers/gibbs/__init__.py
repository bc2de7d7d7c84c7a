"""Gibbs samplers, and the Pólya-Gamma draws that they need."""
