"""From the separate analyses of several people, or of any other members, to one result for the group.

shuffles
    Tests that combine the members' own shuffles: of the mean score, and of the effect's prevalence.
maps
    Group tests of the members' searchlight maps and weight maps, by feature and by cluster.
"""
