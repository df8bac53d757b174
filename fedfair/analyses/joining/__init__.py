"""What did joining change, beside training alone: for each gap, party and subgroup?"""
