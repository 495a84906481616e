"""The check that the rows in use are spread evenly over the shards."""

from collections.abc import Mapping
from typing import Any

from sampan._errors import DataError
from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.message import Message


class BalanceCheck:
    """Watches a trainer's first updates, by the `check_sparse_distribution` flags."""

    def __init__(self, flags: dict[str, Any]) -> None:
        given = Message(flags)
        self._batches = given.count("check_sparse_distribution_batches")
        self._ratio = given.get("check_sparse_distribution_ratio", float)
        self._degree = given.get("check_sparse_distribution_unbalance_degree", float)
        self._shows = given.get("show_check_sparse_distribution_log", bool)
        self._seen = self._uneven = 0

    def note(self, requests: Mapping[int, Message]) -> None:
        """Take an update's parts. After the last that is watched, raise if too many were uneven."""
        loads = []
        for request in requests.values():
            tables = [
                key.removeprefix("rows/") for key in request.arrays if key.startswith("rows/")
            ]
            if tables:
                loads.append(sum(request.arrays[f"gradient/{name}"].nbytes for name in tables))
        if not loads or self._seen >= self._batches:
            return
        self._seen += 1
        self._uneven += max(loads) > self._degree * min(loads)
        if self._shows:
            say(f"sparse load of batch {self._seen}, in bytes for each shard: {loads}")
        if self._seen == self._batches and self._uneven > self._ratio * self._batches:
            raise DataError(
                f"the sparse load is uneven: in {self._uneven} of {self._batches} batches one "
                f"shard got more than {self._degree:g} times the rows of another. Renumber the "
                "ids, or change the number of sparse ports or parameter_block_size_for_sparse"
            )
