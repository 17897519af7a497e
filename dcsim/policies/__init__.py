"""Whatever picks a site for a job: heuristics, learners and users' own classes."""
