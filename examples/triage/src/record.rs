//! The application's result: a case's record and its audit line. No model can reach this code.

use sqlx::{SqliteConnection, query, query_scalar};
use throughline::checkpoint::Sqlite;
use throughline::{Approval, Result};

use crate::judgement::Assessment;
use crate::state::Triage;

pub(crate) struct Record {
    case: String,
    assessment: Assessment,
    /// As JSON.
    plan: String,
    audit_line: String,
}

impl Record {
    /// The plan is taken from the approval, so it is the very one that was shown.
    pub(crate) fn new(case: &str, triage: &Triage, approval: &Approval) -> Result<Self> {
        let (Some(assessment), Some(triaged_by), Some(by)) = (&triage.assessment, &triage.triaged_by, &approval.by)
        else {
            return Err("a record needs two approvals, each with a name".into());
        };
        let audit_line =
            format!("priority {} approved by {triaged_by}; plan {} approved by {by}", assessment.priority, approval.id);
        Ok(Self { case: case.into(), assessment: assessment.clone(), plan: approval.prompt.to_string(), audit_line })
    }

    pub(crate) async fn write(self, tx: &mut SqliteConnection) -> Result<()> {
        let Self { case, assessment: Assessment { priority, reason }, plan, audit_line } = self;
        let record = query("INSERT INTO records VALUES ($1, $2, $3, $4)");
        record.bind(&case).bind(priority.to_string()).bind(reason).bind(plan).execute(&mut *tx).await?;
        let audit = query("INSERT INTO audit VALUES ($1, strftime('%FT%TZ'), $2)");
        audit.bind(&case).bind(audit_line).execute(tx).await?;
        Ok(())
    }

    /// The audit line of the case's record, if that has been written.
    pub(crate) async fn audit_line(db: &Sqlite, case: &str) -> Result<Option<String>> {
        let line = query_scalar("SELECT at || ' ' || line FROM records JOIN audit USING (case_id) WHERE case_id = $1");
        Ok(line.bind(case).fetch_optional(db.pool()).await?)
    }
}
