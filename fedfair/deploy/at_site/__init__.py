"""What runs on a site's own machine: joining, approving a study, and recording what leaves."""
