"""Deleting the records that nothing needs any more, with their files."""

from datetime import timedelta

from fitline.schemas.pruning import Pruned, PruneRequest
from fitline.store.parts.backend import Backend
from fitline.store.pruning import Inventory, Unneeded
from fitline.store.receipts import Caller
from fitline.store.records import now


async def prune(backend: Backend, request: PruneRequest, caller: Caller) -> Pruned:
    """Delete what is old and not needed, all in one transaction."""
    inventory = Inventory(backend.repository, now() - timedelta(days=request.older_than_days))
    pages = inventory.read()
    while await backend.call(next, pages, False):
        pass
    found = await backend.call(inventory.unneeded, request.keep)
    candidates = {*found.models, *found.datasets}

    def describe(gone: Unneeded) -> Pruned:
        freed = backend.folder.bytes_of([*gone.models, *backend.unshared_files(gone.datasets)])
        return Pruned(
            models=gone.models, datasets=gone.datasets, jobs=len(gone.jobs), bytes=freed, dry_run=request.dry_run
        )

    def delete() -> Pruned:
        # A name or a job may have come to need some of them since.
        gone = inventory.unneeded(request.keep).among(candidates)
        pruned = describe(gone)
        backend.repository.delete_records(*gone)
        return pruned

    if request.dry_run:
        return await backend.call(describe, found)
    files = [*found.models, *await backend.call(backend.repository.dataset_files, found.datasets)]
    # The transaction is short, but there may be any number of files to remove after it.
    return await backend.call.within(None, backend.without_files, files, backend.once(caller, delete))
