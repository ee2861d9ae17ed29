"""An audited copy of a workspace for a collaborator."""

from lusdata.curation.share.job import AuditFailedError, Share, share_workspace

__all__ = ["AuditFailedError", "Share", "share_workspace"]
