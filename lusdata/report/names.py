"""Users' own words, such as a rater's name or a column's heading, as the report may show them."""

from collections import Counter

from lusdata.audit.identifiers import Identifiers
from lusdata.audit.manifests import Snapshot
from lusdata.manifests.schemas import FILES, ORIGINS, SUBJECTS
from lusdata.workspace.workspace import Workspace


class Names:
    """Withholds users' text that holds an identifier. The rest of a report is fixed wording and numbers."""

    def __init__(self, workspace: Workspace) -> None:
        tables = (FILES, SUBJECTS, ORIGINS) if workspace.has_private else ()
        self._identifiers = Identifiers(Snapshot(workspace.root, {table: workspace.read(table) for table in tables}))
        self._used = Counter[str]()
        self.withheld: dict[str, str] = {}
        """Each text that was withheld, and what stands in for it."""

    def shown(self, text: str, what: str) -> str:
        """The text itself, or a stand-in such as `Rater 1` if the audit's search finds an identifier in it."""
        if text not in self.withheld and self._identifiers.find(text, free_text=True):
            self._used[what] += 1
            self.withheld[text] = f"{what} {self._used[what]} (name withheld)"
        return self.withheld.get(text, text)
