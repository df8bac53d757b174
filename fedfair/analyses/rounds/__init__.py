"""How did the gaps and the fit change from round to round?"""
