"""Robin3D's answer grammar for the hallucination probes: formatting targets, and parsing and grading replies."""
