// Simulated A/B tests, the same each time.

const TESTS = 1500;

export function exampleFile() {
  let state = 20240607;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());

  const lines = ["name,estimate,standard_error,true_lift"];
  for (let test = 1; test <= TESTS; test++) {
    const lift = uniform() < 0.2 ? 2.5 * Math.sign(normal()) * Math.log(uniform()) : 0;
    const error = Math.exp(0.35 * normal());
    const numbers = [lift + error * normal(), error, lift].map((each) => each.toFixed(3));
    lines.push([`test_${String(test).padStart(4, "0")}`, ...numbers].join(","));
  }
  return new File([`${lines.join("\n")}\n`], "simulated-ab-tests.csv");
}
