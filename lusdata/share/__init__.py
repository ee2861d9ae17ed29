"""An audited copy of a workspace for a collaborator."""
