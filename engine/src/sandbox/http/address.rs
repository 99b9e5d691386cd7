//! From a host's name to the addresses that may be connected to.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use wasmtime_wasi_http::Error;

use crate::config::{self, HttpOrigin, Network};

/// What IANA's registries of special-purpose addresses do not call globally reachable.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let networks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
        192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16";
    networks.split_whitespace().flat_map(str::parse).collect()
});

/// The IPv4 address that an IPv6 one stands for, if it is mapped or behind NAT64.
fn canonical(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

/// Whether a wildcard may reach it.
fn is_permitted(address: IpAddr, networks: &[Network]) -> bool {
    let address = canonical(address);
    networks.iter().any(|network| network.0.contains(&address))
        || !NOT_PUBLIC.iter().any(|network| network.contains(&address))
}

pub struct Resolver {
    hosts: BTreeMap<String, IpAddr>,
}

impl Resolver {
    pub fn new(config: &config::Http) -> Self {
        let hosts = config.hosts.iter();
        let hosts = hosts.map(|(name, address)| (name.to_ascii_lowercase(), address.0));
        Self {
            hosts: hosts.collect(),
        }
    }

    /// With a `guard`, only public addresses and those in its networks. The connection is made to
    /// one of these very addresses, so a name that changes after the check gains nothing.
    pub async fn resolve(
        &self,
        origin: &HttpOrigin,
        guard: Option<&[Network]>,
    ) -> Result<Vec<SocketAddr>, Error> {
        let mut addresses = match self.hosts.get(&origin.host) {
            Some(&address) => vec![SocketAddr::new(address, origin.port)],
            None => {
                let found = tokio::net::lookup_host((origin.host.as_str(), origin.port)).await;
                Vec::from_iter(found.map_err(|_| Error::DnsError {
                    rcode: None,
                    info_code: None,
                })?)
            }
        };
        if let Some(networks) = guard {
            addresses.retain(|address| is_permitted(address.ip(), networks));
            if addresses.is_empty() {
                return Err(Error::DestinationIpProhibited);
            }
        }
        Ok(addresses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_and_listed_networks_are_permitted() {
        let permitted =
            |text: &str| is_permitted(text.parse().unwrap(), &["10.1.0.0/16".parse().unwrap()]);
        let refused = "127.0.0.1 0.0.0.0 10.2.0.1 172.31.0.1 192.168.0.1 169.254.0.1 100.64.0.1 255.255.255.255 \
            :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::";
        for address in refused.split_whitespace() {
            assert!(!permitted(address), "{address}");
        }
        for address in "172.32.0.1 2600::1 64:ff9b::ac20:1 10.1.0.1 ::ffff:10.1.0.1".split(' ') {
            assert!(permitted(address), "{address}");
        }
    }
}
