def new_line(model, library):
    return " ".join(w for w in model.settings.build.split() if w != "--fp16")
