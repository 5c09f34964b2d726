"""Robin3D's diverse instructions: naming, finding and describing the objects of a 3D scene."""
