"""A model's part of the report, made of the facts that its checks have captured so far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import UNSET

from pytest_trt.facts.build import Built, Derived
from pytest_trt.facts.captured import Environment, FileFacts, Loaded
from pytest_trt.facts.findings import ModelReport
from pytest_trt.selection.models import Model
from pytest_trt.session.building import NotBuilt
from pytest_trt.session.engine_cache import Plan
from pytest_trt.session.fact import Fact

if TYPE_CHECKING:
    from pytest_trt.session.command import Made


@dataclass
class Reporter:
    """It never captures a fact."""

    header: Fact[FileFacts]
    environment: Fact[Environment]
    made: Fact[Made]
    plan: Fact[Plan]
    loaded: Fact[Loaded]
    _reported: Loaded | Built | Derived | None = None

    def report(self, model: Model) -> ModelReport:
        """Return what is known so far. Bindings that an earlier report had are left out.

        They grow with the profiles, and so does the number of checks, each of which sends a report.
        """
        environment = self.environment.known or Environment(None, None)
        built = plan.entry.built if (plan := self.plan.known) else None
        unbuilt = self.plan.blocked
        network = model.recorded.network if model.recorded else None
        derived = unbuilt.derived if isinstance(unbuilt, NotBuilt) else network
        described = self.loaded.known or built or derived
        is_news, self._reported = described is not self._reported, described
        return ModelReport(
            id=model.id,
            name=model.title,
            file=self.header.known,
            library=None if derived else environment.library,
            device=environment.device,
            bindings=described.bindings if described and is_news else None,
            builder_config=built.config if built else None,
            target=model.target.label if model.fleet else UNSET,
            command=made.report() if (made := self.made.known) else UNSET,
        )
