module handlers/conformance

go 1.26

require wasmill v0.1.0

// `wasmill build` puts the SDK there.
replace wasmill => ./.wasmill/sdk/go
