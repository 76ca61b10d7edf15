local_addrs = [192.168.0.0/16, "fd00::/8"];
dns { timeout = 1s; }
