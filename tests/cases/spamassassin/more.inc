blacklist_from included@bad2.test
include local.cf
