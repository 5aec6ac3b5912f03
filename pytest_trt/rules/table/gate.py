"""The rules about a run as a whole, and about changes to the gate itself."""

from pytest_trt.facts.findings import GapRule, Rule

# fmt: off
GATE = [
    Rule("snapshot-obsolete", "info", "A snapshot belongs to no selected or configured model.",
         "Nothing in this run checks it, though another run may. It is never deleted for you.",
         "If the model is retired, delete the file."),
    Rule("model-removed", "error", "A model is gone since the compared ref, or from a folder.",
         "Its callers break, and deleting a snapshot must not be a way around the gate.",
         "Restore the model and its snapshot."),
    Rule("model-added", "info", "The compared ref has no snapshot of this model.",
         "A new model has no callers to break.",
         "There is nothing to fix."),
    Rule("gate-weakened", "error", "The configuration asks for less than the compared ref's.",
         "A change could turn off or loosen the check that it would fail, or that the "
         "next one would.",
         "Restore the setting."),
    Rule("baseline-changed", "error",
         "A golden file or a baseline differs from the compared ref's.",
         "Whoever records it again approves the new outputs, kernels or costs.",
         "Restore the files, and make the model match them."),
    Rule("waiver-added", "warning", "A waiver is not in the compared ref.",
         "It applies, so whoever approves the change approves the break.",
         "Reviewers: check that the reason holds and that the callers are ready."),
    Rule("waiver-unused", "warning", "A waiver covers no finding.",
         "Until it expires, it would let a later break through.",
         "Delete it. If releases are judged against the previous tag, do so after the release."),
    Rule("native-code-added", "warning", "A model loads more native code than at the compared ref.",
         "A plugin library, or the host code in a plan, runs with all the rights of the runner.",
         "Reviewers: check where the code comes from, and that production has it too."),
    Rule("rule-level-ignored", "warning", "A rule's level differs from the compared ref's.",
         "Levels below error come from the ref, so that a change cannot switch off the rule "
         "that it breaks.",
         "The level applies once it is merged. Until then, a break needs a waiver."),
    GapRule("settings-unused", "error", "Settings that are meant for a file do not apply to it.",
            "Its `accepts`, `target` and other settings are not checked.",
            "Name the model with NAME=PATH, and keep its settings in the configuration "
            "nearest to it."),
    Rule("contract-differs", "error", "A model has other bindings in one report than in another.",
         "A caller that was written against one GPU's engine can fail on another's.",
         "Build it from the same model and shapes everywhere, or name the variants apart."),
    Rule("run-failed", "error", "A merged report is of a run that failed for another reason.",
         "One of the repository's own tests failed, or the run was cut short.",
         "Read that job's output."),
    Rule("check-not-run", "error", "A check gave no result.",
         "Something stopped, skipped or deselected it, and you did not allow that by name.",
         "Look for --collect-only or --setup-only in addopts, and for hooks that skip tests. To "
         "leave a check out, deselect it on the command line, without --trt-require-all."),
]
# fmt: on
