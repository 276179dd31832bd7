// Deleting replaced and quarantined files, which Cleanup and a title's page both offer.
import { api } from "./api.js";
import { toast } from "./feedback.js";
import { count, size } from "./format.js";
import { confirmThen } from "./forms.js";

export const confirmDeletion = (id, name, afterwards) =>
  confirmThen(`Delete ${name}?`, "It is deleted for good, and can no longer be restored. The library stays as it is.", "Delete", async () => {
    await api("DELETE", `/api/quarantine/${encodeURIComponent(id)}`);
    toast(`Deleted ${name}.`);
    await afterwards();
  });

/** `selection` holds the filters of `DELETE /api/quarantine`. */
export const confirmDeletionOfAll = (what, selection, afterwards) =>
  confirmThen(`Delete ${what}?`, "They are deleted for good, and can no longer be restored. The library stays as it is.", "Delete", async () => {
    const { deleted, bytes, kept, troubles } = await api("DELETE", `/api/quarantine?${new URLSearchParams(selection)}`);
    const done = `Deleted ${count(deleted, "file")}, of ${size(bytes)}.`;
    toast(kept ? `${done} Kept ${count(kept, "file")}: ${troubles[0]}` : done, kept ? "warn" : "good");
    await afterwards();
  });
