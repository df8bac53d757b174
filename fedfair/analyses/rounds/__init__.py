"""How did the gaps and the fit change from round to round?

`learning` follows the loss, accuracy and AUROC, and `dynamics` follows the gaps. Together they make
the table `rounds`. Start with `learning`.
"""
