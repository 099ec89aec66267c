package inspect

import (
	"fmt"

	"github.com/asgprovider/asg-provider/internal/pricing"
)

// priceText says where a node's price comes from, unless that is AWS.
func priceText(price pricing.Price) string {
	if price.Source == pricing.FromAWS {
		return fmt.Sprintf("%.4f", price.Hourly)
	}
	return fmt.Sprintf("%.4f (%s)", price.Hourly, price.Source)
}

// dollars marks an estimate with a tilde, which fleetCostText explains.
func dollars(amount float64, estimated bool) string {
	switch {
	case amount == 0:
		return "-"
	case estimated:
		return fmt.Sprintf("~%.2f", amount)
	}
	return fmt.Sprintf("%.2f", amount)
}

func costText(cost pricing.Cost) string { return dollars(cost.Hourly, cost.Estimated) }

func savingText(cost pricing.Cost) string { return dollars(cost.Saving(), cost.Estimated) }

func fleetCostText(cost pricing.Cost) string {
	text := fmt.Sprintf("$%.2f an hour", cost.Hourly)
	if saving := cost.Saving(); saving > 0 {
		text += fmt.Sprintf(", which saves $%.2f (%.0f%%) against on-demand", saving, 100*saving/cost.OnDemand)
	}
	if cost.ExtraNodes > 0 {
		text += fmt.Sprintf("; $%.2f is for extra nodes of moves (%d)", cost.Extra, cost.ExtraNodes)
	}
	if cost.Estimated {
		return "~" + text + "; ~ marks an estimate"
	}
	return text
}
