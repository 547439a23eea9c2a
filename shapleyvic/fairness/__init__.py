"""Whether a model needs its sensitive variables, treats groups alike, and has a fairer peer."""

from shapleyvic.fairness.auditing import Audit, audit
from shapleyvic.fairness.proxies import check
from shapleyvic.fairness.searching import FairModel, Search, gaps, search
from shapleyvic.fairness.splitting import split

__all__ = ["Audit", "FairModel", "Search", "audit", "check", "gaps", "search", "split"]
