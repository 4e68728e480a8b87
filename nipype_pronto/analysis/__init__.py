"""The steps of an analysis in their order, with every check of the settings. It needs no Nipype.

`steps` holds the sequence on arrays, which is all that the estimators need. The Interfaces reach it through
the modules that read and write files around it: `features`, `training`, `maps` and `results`. `prediction`
and `comparison` start from saved results. `checks` and `sizing` refuse what cannot work, and `duration` says
what will be slow. `covariates` scores the confounds and sites alone. `others` predicts the rows that
--train-on leaves out, and `cohorts` scores them and compares their gaps. `local` scores regions and spheres
alone. `members` lists the analyses of --by, `independence` checks them, and `group` and `group_maps` combine
them. `cluster_table` describes the clusters of any map.
"""
