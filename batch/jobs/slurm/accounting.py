"""The limits that a QOS or an account sets on one job. Slurm's "Resource Limits" page gives the rules."""

import os
import pwd
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcval.batch.config.slurm_units import parse_memory, parse_time_limit
from hpcval.batch.jobs.slurm.client import SlurmError, run_slurm_command

ASSOCIATION_FIELDS = (
    *("DefaultAccount", "Cluster", "Account", "Partition", "QOS", "DefaultQOS"),
    *("MaxWall", "MaxTRES", "MaxTRESPerNode", "MaxTRESMins", "GrpTRES"),
)
ACCOUNT_FIELDS = ("Cluster", "Account", "User", "ParentName", "GrpTRES")
QOS_FIELDS = (
    *("Name", "Flags", "MaxWall", "MaxTRES", "MaxTRESPerNode", "MaxTRESMins"),
    *("MaxTRESPU", "MaxTRESPA", "GrpTRES"),
)
SUFFIX_BY_TRES_FIELD = {
    "MaxTRES": "",
    "MaxTRESPU": "",
    "MaxTRESPA": "",
    "GrpTRES": "",
    "MaxTRESPerNode": "_per_node",
    "MaxTRESMins": "_minutes",
}
"""A limit on the sum over a user's or an account's jobs also bounds a single job."""

type Row = dict[str, str]
"""One line of sacctmgr's output, by field name."""


class Limit(NamedTuple):
    value: int
    source: str
    """For example "MaxWall of QOS 'short'"."""


@dataclass(frozen=True)
class AccountingLimits:
    """The user's associations on this cluster, their accounts with all ancestors, and every QOS.

    They are empty if the limits are not enforced.
    """

    associations: list[Row] = field(default_factory=list)
    accounts: list[Row] = field(default_factory=list)
    qos_by_name: dict[str, Row] = field(default_factory=dict)
    has_submit_plugin: bool = False
    """Whether the site can change a job, and so move it out of the default partition."""

    def has_qos_flag(self, flag: str, account: str | None, qos: str | None, partition: str) -> bool | None:
        """Return whether the job's QOS has `flag`, or None if that QOS is not known."""
        row = self.qos_by_name.get(
            (qos or _get_default_qos(self._find_association(account, partition))).lower()
        )
        return None if row is None else flag in row["Flags"].split(",")

    def resolve_limits(
        self, account: str | None, qos: str | None, partition: str, partition_qos: str | None
    ) -> dict[str, Limit]:
        """Return the limits on a job, by quantity. None selects the default `account` or `qos`.

        The quantities are "seconds", and "cpu", "node" and "mem" (in megabytes) with a suffix from
        SUFFIX_BY_TRES_FIELD. Each limit comes from the first that sets it among the partition's QOS, the
        job's QOS and the association. Among the association and its accounts, the lowest GrpTRES applies.
        """
        association = self._find_association(account, partition)
        job_qos = (qos or _get_default_qos(association)).lower()
        qos_names = [partition_qos or "", job_qos]
        if "OverPartQOS" in self.qos_by_name.get(job_qos, {}).get("Flags", ""):
            qos_names.reverse()
        rows = [(f"QOS {name!r}", self.qos_by_name.get(name, {})) for name in qos_names]
        association_rows = [association, *self._list_account_chain(association.get("Account"))]
        association_limits = _list_limits(
            [(f"account {row.get('Account')!r}", row) for row in association_rows]
        )

        first_limits: dict[tuple[str, str], Limit] = {}
        for key, limit in [*_list_limits(rows), *sorted(association_limits)]:
            first_limits.setdefault(key, limit)
        limits: dict[str, Limit] = {}
        for (_, quantity), limit in first_limits.items():
            limits[quantity] = min(limit, limits.get(quantity, limit))
        return limits

    def _list_account_chain(self, account: str | None) -> list[Row]:
        """Return the rows of `account` and of its ancestors."""
        rows_by_name, chain = {row["Account"]: row for row in self.accounts}, []
        while account in rows_by_name:
            chain.append(rows_by_name.pop(account))
            account = chain[-1]["ParentName"]
        return chain

    def _find_association(self, account: str | None, partition: str) -> Row:
        """Return the association for `partition` if there is one, else the account's general one."""
        matches = [
            row
            for row in self.associations
            if row["Account"] == (account or row["DefaultAccount"]).lower()
            and row["Partition"] in ("", partition)
        ]
        return max(matches, key=lambda row: row["Partition"], default={})


def query_accounting_limits() -> AccountingLimits:
    """Return the limits that this cluster enforces. They are empty if the site hides or lacks them."""
    try:
        config = dict(re.findall(r"^(\w+) *= *(.*)", run_slurm_command("scontrol", "show", "config"), re.M))
        if not re.search("limits|safe", config.get("AccountingStorageEnforce", "")):
            return AccountingLimits()
        user_name, cluster = pwd.getpwuid(os.getuid()).pw_name, config["ClusterName"]
        qos_by_name = {row["Name"]: row for row in _query_rows(QOS_FIELDS, "qos")}
        user_rows = _query_rows(ASSOCIATION_FIELDS, "user", f"name={user_name}", "withassoc")
        associations = [row for row in user_rows if row["Cluster"] == cluster]
        accounts = _query_accounts({row["Account"] for row in associations}, cluster)
    except SlurmError, KeyError:
        return AccountingLimits()
    has_submit_plugin = config.get("JobSubmitPlugins", "").strip() not in ("", "(null)")
    return AccountingLimits(associations, accounts, qos_by_name, has_submit_plugin)


def _query_accounts(names: set[str], cluster: str) -> list[Row]:
    """Return the accounts `names` and their ancestors, with one query for each level."""
    accounts: list[Row] = []
    queried_names = {""}
    while names := names - queried_names:
        queried_names |= names
        rows = _query_rows(ACCOUNT_FIELDS, "assoc", f"account={','.join(sorted(names))}")
        accounts += [row for row in rows if row["Cluster"] == cluster and not row["User"]]
        names = {row["ParentName"] for row in accounts}
    return accounts


def _query_rows(field_names: tuple[str, ...], *entity: str) -> list[Row]:
    output = run_slurm_command("sacctmgr", "-n", "-P", "show", *entity, f"format={','.join(field_names)}")
    lines = (line.split("|") for line in output.splitlines())
    return [dict(zip(field_names, line, strict=True)) for line in lines if len(line) == len(field_names)]


def _get_default_qos(association: Row) -> str:
    """Return the association's default QOS, else its only QOS, else Slurm's default."""
    names = association.get("QOS", "")
    return association.get("DefaultQOS") or (names if names and "," not in names else "normal")


def _list_limits(rows: list[tuple[str, Row]]) -> list[tuple[tuple[str, str], Limit]]:
    """Return the limits of each `(owner, row)`, with their `(field_name, quantity)`."""
    return [
        (key, Limit(value, f"{key[0]} of {owner}"))
        for owner, row in rows
        for key, value in _parse_limits(row).items()
    ]


def _parse_limits(row: Row) -> dict[tuple[str, str], int]:
    """Return the limits that `row` sets, keyed by `(field_name, quantity)`."""
    limits = {}
    if row.get("MaxWall", "")[:1].isdigit():
        limits["MaxWall", "seconds"] = parse_time_limit(row["MaxWall"])
    for field_name, suffix in SUFFIX_BY_TRES_FIELD.items():
        for entry in row.get(field_name, "").split(","):
            if match := re.fullmatch(r"(cpu|node)=(\d+)", entry):
                limits[field_name, match[1] + suffix] = int(match[2])
            elif match := re.fullmatch(r"mem=(\d{1,9}(?:\.\d+)?[KMGT]?)", entry):
                limits[field_name, "mem" + suffix] = parse_memory(match[1])
    return limits
