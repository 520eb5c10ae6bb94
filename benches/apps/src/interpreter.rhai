fn parse(line) {
    let fields = line.split(",");
    #{
        name: fields[0].to_upper(),
        city: fields[1],
        cents: parse_int(fields[2]),
        labels: fields[3].split(";"),
    }
}

// One line for each city, in order: the sum of its orders, and their number.
fn report(lines) {
    let cities = #{};
    for order in lines.map(|line| parse(line)) {
        if !cities.contains(order.city) {
            cities[order.city] = [];
        }
        cities[order.city].push(order);
    }

    let text = "";
    let names = cities.keys();
    names.sort();
    for city in names {
        let amounts = cities[city].map(|order| order.cents);
        amounts.sort();
        text += `${city}: ${amounts.reduce(|sum, cents| sum + cents, 0)} from ${amounts.len()}`;
        text += "\n";
    }
    text
}
