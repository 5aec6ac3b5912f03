"""Links between contracts that are made to order."""

from pytest_trt.checks.pipeline.links import judge_pipeline
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import Pipeline
from support.contracts import engine, output, tensor

LOOP = "d:present.* -> d:past.*"


def judge_links(*links, steps=None, **contracts):
    events = list(judge_pipeline(Pipeline(links, steps), contracts))
    findings = [event for event in events if isinstance(event, Finding)]
    return findings, [event.reason for event in events if isinstance(event, NotVerified)]


def decoder(past, present, layers=("0", "1")):
    pasts = (tensor(f"past.{layer}", past) for layer in layers)
    return engine(*pasts, *(output(f"present.{layer}", present) for layer in "01"))
