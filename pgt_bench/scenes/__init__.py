"""Loading, generating and rendering 3D scenes."""
