-- changes: profiles.wishes

-- A cutoff used to apply to files that were found on the disk too, so a profile that has one has opted in.
UPDATE profiles SET wishes = json_set(wishes, '$.upgrades_found_files', json('true'))
WHERE wishes ->> 'cutoff_resolution' IS NOT NULL;

-- Only in a new installation do the built-in profiles upgrade. Its version is 0 until the last step is done.
UPDATE profiles SET wishes = json_set(
    wishes,
    '$.cutoff_resolution', coalesce(wishes ->> '$.resolutions[0]', 1080),
    '$.cutoff_source', 'web',
    '$.proper_days', 7
) WHERE is_built_in AND (SELECT user_version FROM pragma_user_version) = 0;

-- To find the download that a bad copy came from.
CREATE INDEX library_files_by_target ON library_files (target);
