def local_sentences(run):
    return [str(run.get(k)) for k in ("searchlight", "region_scores", "significant")]
