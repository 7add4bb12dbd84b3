//! Gives each pattern an element of its own.

/// For each pattern, the element that it gets in a largest assignment. `fits[p]`
/// lists the elements that pattern `p` matches. First fit would be wrong: a
/// loose pattern could take the only element that a strict one matches.
pub(super) fn assign(fits: &[Vec<usize>], elements: usize) -> Vec<Option<usize>> {
    let mut owners = vec![None; elements];
    for pattern in 0..fits.len() {
        claim(pattern, fits, &mut owners, &mut vec![false; elements]);
    }
    let mut assigned = vec![None; fits.len()];
    for (element, owner) in owners.into_iter().enumerate() {
        if let Some(pattern) = owner {
            assigned[pattern] = Some(element);
        }
    }
    assigned
}

/// Takes a free element, or else one whose owner can move to another.
fn claim(
    pattern: usize,
    fits: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let free = fits[pattern]
        .iter()
        .copied()
        .find(|element| owners[*element].is_none());
    let taken = free.or_else(|| {
        fits[pattern].iter().copied().find(|&element| {
            !std::mem::replace(&mut tried[element], true)
                && owners[element].is_some_and(|owner| claim(owner, fits, owners, tried))
        })
    });
    taken
        .inspect(|element| owners[*element] = Some(pattern))
        .is_some()
}
