"""Studies: arms that differ in one respect, each trained with several seeds, and a report of what that changed."""
