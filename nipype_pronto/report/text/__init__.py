"""The sentences of the report that depend on the results.

Modules
-------
names
    The names of scores and corrections, and number formats. The command line uses them too.
overview
    The headline and summary that open the page.
covariates, cohorts
    Sentences on the confounds and sites, and on --train-on, which the page and the command line share.
group, group_methods, local
    Sentences on --by, and on regions and spheres that were scored alone.
significance
    What the summary says of the significant clusters, features and regions.
methods, citations
    The methods text, and the references that it cites.
study, fmri, model, adaptive, validation, inference
    Its parts, in their order.
units
    What the independent units of a run are called.
options, saved_model
    The settings that were in effect, and the model behind a prediction.
"""
