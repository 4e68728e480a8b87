"""From a table, or from lists, to the samples of a study and their files.

Both routes make typed columns, a `cells.Table`, from which `reading.build_study` builds the samples.

Modules
-------
tables, lists
    The two routes: a text file or workbook, and Python lists. `tables` also writes result tables.
workbooks, joining, scan_names
    Sheets as text; `read_sample_table`, with the tables of --join; whose scan a name is.
cells
    Typed columns: numbers, labels and missing values.
reading
    `read_study`, `build_study` and the `Study` that they return.
roles, selection, run_selection
    What each column is for, and which rows, or which volumes or betas of runs, become samples.
conditions, others
    The rows that --where and --train-on choose, and how the other rows relate to them.
locate, hemispheres, sources
    From patterns and `{hemi}` to files, and the records that say where features are.
targets, class_names, covariates, grouping, missing
    Classes, and names for their codes; confounds, weights and features; participants, runs and groups;
    codes such as -9999.
beta_blocks
    Which betas of a run move together in shuffles.
sites
    The column that says where each sample was scanned.
lesion_volume
    The one confound that is measured from the images.
region_names
    The label files of atlases.
"""
