"""The hallucination probes: does a model claim objects and relations that a 3D scene does not have?"""
