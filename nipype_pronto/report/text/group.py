def group_sentences(run):
    return [str(run["prevalence"])]
