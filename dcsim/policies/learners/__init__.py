"""The learners of `agents`, divided between the sites and the combiner."""
