//! Compact schemas. A value holds only its schema's id, so a schema is kept for ever.

use super::Caller;
use crate::encode;
use crate::hazelcast::fault::{Code, Fault};
use crate::hazelcast::query::{QueryError, Schema, Schemas};
use crate::op::{Action, Condition};

impl Caller {
    pub async fn keep_schemas(&mut self, schemas: &[Schema]) -> Result<(), Fault> {
        for schema in schemas {
            let (map, id) = (self.catalog.schemas, schema.id().to_le_bytes());
            let value = encode(&(schema.type_name(), Vec::from_iter(schema.fields())));
            // Clients send all theirs at each reconnection, which must work on a full disk.
            let mut known = self.act_on(map.key(&id), Action::Get).await?;
            if known.is_none() {
                let put = Action::put(&value, Condition::Absent).fetching();
                known = self
                    .act_on(map.key(&id), put)
                    .await
                    .map_err(Fault::repeatable)?;
            }
            if known.is_some_and(|known| known != value) {
                let (name, id) = (schema.type_name(), schema.id());
                let message = format!("another schema has the id {id}; rename the type {name:?}");
                return Err(Fault::new(Code::Serialization, message));
            }
        }
        Ok(())
    }

    pub async fn schema(&mut self, id: i64) -> Result<Option<&Schema>, Fault> {
        let stored = self
            .act_on(self.catalog.schemas.key(&id.to_le_bytes()), Action::Get)
            .await?;
        if let Some((name, fields)) = stored.as_ref().and_then(|it| postcard::from_bytes(it).ok()) {
            self.schemas.insert(id, Schema::new(name, fields)?);
        }
        Ok(self.schemas.get(&id))
    }

    /// Does `work` again after fetching each schema that it finds missing.
    #[inline]
    pub async fn with_schemas<T>(
        &mut self,
        mut work: impl FnMut(&Schemas) -> Result<T, QueryError>,
    ) -> Result<T, Fault> {
        loop {
            match work(&self.schemas) {
                Err(error @ QueryError::UnknownSchema(id)) if !self.schemas.contains_key(&id) => {
                    Box::pin(self.schema(id)).await?.ok_or(error)?;
                }
                done => return Ok(done?),
            }
        }
    }
}
