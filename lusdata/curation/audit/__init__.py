"""Can this workspace be trusted and shared? The checks, and the page that shows them."""

from lusdata.curation.audit.findings import Audit, Finding, Level
from lusdata.curation.audit.job import audit_workspace

__all__ = ["Audit", "Finding", "Level", "audit_workspace"]
